"""A limit on the estimate, or on its average as a permit states it. Start reading at `watch.LimitWatch`.

`averages` keeps the average so far and projects it along the forecast. `chance` says how likely the limit is to be
passed within the forecast. `watch` turns both into a pre-alarm and an alarm.
"""
