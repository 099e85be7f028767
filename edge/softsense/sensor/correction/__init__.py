"""Lab results and analyser readings correct the raw estimate here. Both are called references.

Start reading at `corrector.Corrector`. A reference takes this way:

1. It waits until the time at which it was reported, so that nothing is learned before it was known.
2. `estimate_log` finds the raw estimate for the time at which its sample was taken. The difference is an error.
3. `evidence` notes whether it agrees with what was published. One that is far off makes the estimates uncertain.
4. `reference_log` puts the comparison among the others, in the order of their samples.
5. `kalman` updates its belief about the model's error, and predicts the error of each later estimate.
6. The corrector adds that prediction to the raw estimate, and takes the interval from its variance.

`analyser` makes references of an analyser's tag, and `stuck` notices when that stops following the plant. `overdue`
notices when references stop coming.
"""
