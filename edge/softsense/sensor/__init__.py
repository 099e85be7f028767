"""Stamped samples go in, and estimates come out. Nothing here touches a socket, a clock or a file.

Start reading at `sensor.Sensor`. A sample passes through these stages:

    samples -> rows -> validation -> delay buffer -> features -> model -> correction -> estimates

1. `rows` reduces the samples of each period to one row, whose columns `row_columns` makes.
2. `validation` flags the inputs that have failed, and reconstructs a lost one from the others.
3. `features` keeps the past rows, and takes the mean of each input over the model's windows.
4. The model turns those features into a raw estimate. `row_pipeline` holds steps 2 to 4 together.
5. `correction` moves the raw estimate by what lab results or an analyser say of its error.
6. `familiarity` widens the interval where the inputs are unlike those that were fitted.
7. `quality` decides whether the estimate has earned `good`, and gives its `reasons` if not.
8. `extras` adds what else was asked for: a `forecast`, each input's `effects`, and the state of a `limit`.

Every stage takes a block of rows, and gives the same result however the rows are cut into blocks. All stamps and
durations are whole milliseconds.
"""
