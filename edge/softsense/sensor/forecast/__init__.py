"""A model that was trained with `--ahead` also says where the estimate is going. The time ahead is called a lead.

1. `model` slides the model's windows forward by each lead. Rows that are already measured fill most of a dead time,
   and a row that is still to come repeats the newest one. A learned trend then adds what the inputs usually do next.
2. The corrector predicts the model's error at each lead, as it does for now.
3. `path` joins the two, and widens the interval by how far the inputs' next moves usually take the estimate.
4. With a live analyser, `track_record` rescales each lead's interval by that lead's own recent errors.

A manipulated input has no trend. So a forecast says what will happen if the dose stays as it is.
"""
