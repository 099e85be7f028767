"""Every reason that an estimate can have, in plain words and with what to do about it."""

from msgspec import Struct


class PlainReason(Struct, frozen=True):
    reason: str  # as the estimate has it, such as "held:load"
    meaning: str
    remedy: str


_CHECK_LINK = "Check the instrument and its link. `softsense status` shows why a tag has no value."
_CHECK_TAG = "Compare {tag} with a local gauge or a second instrument."
_TRAIN_AGAIN = "If the plant will often run like this, train the model again with this time in its history."

# The meaning and the remedy, by the word before the colon. {tag} stands for what follows the colon.
WORDS = {
    "warming_up": ("The sensor has not yet seen as much of the past as its model needs.", "Wait. It ends by itself."),
    "missing": ("{tag} has no value.", _CHECK_LINK),
    "held": ("{tag} has had no usable value for a moment, and its last one stands in.", _CHECK_LINK),
    "substituted": ("{tag} has no usable value, and is worked out from the other tags.", _CHECK_LINK),
    "gaps": ("Some recent values of {tag} are missing.", _CHECK_LINK),
    "out_of_range": ("{tag} is far outside the range that the model was trained on.", f"{_CHECK_TAG} {_TRAIN_AGAIN}"),
    "spike": ("{tag} has made a sudden jump.", "If this happens often, check the instrument and its wiring."),
    "step": (
        "{tag} has made a step that it never made in training.",
        "Check the instrument. If the step is real, give a lab result or use `softsense accept`.",
    ),
    "frozen": ("{tag} has stopped moving.", "Check whether the instrument is blocked, switched off or on hold."),
    "unusual": ("{tag} does not agree with the other tags.", _CHECK_TAG),
    "drifting": ("{tag} is slowly moving away from what the other tags say.", "Have the instrument calibrated."),
    "unseen_state": ("{tag} shows a state of the plant that the model has never seen.", _TRAIN_AGAIN),
    "overridden": ("The value of {tag} is forced in the control system.", "Remove the force when the work is done."),
    "at_limit": ("{tag} is at the end of what its instrument can measure.", "Check the instrument and its span."),
    "unfamiliar": ("The plant is in a state that is far from those in the model's history.", _TRAIN_AGAIN),
    "not_running": ("The plant is not running.", "If it is running, check `running_when` and the tags in it."),
    "no_skill": (
        "The model has not shown that it is better than a simple guess.",
        "If training said that it has skill with references, this ends with the first one. If not, train it again.",
    ),
    "drift": (
        "The references show a large and lasting error in the model.",
        "Look for a failed instrument, and then train the model again.",
    ),
    "reference_disagrees": (
        "A lab result or the analyser is far from the estimate.",
        "Check the analyser, and correct or retract a lab result that is wrong.",
    ),
    "reference_overdue": ("No reference has come for a long time.", "Give a lab result, or check the analyser."),
    "reference_stuck": ("The analyser has stood still while the plant moved.", "Check it and its sample line."),
    "wide_interval": (
        "The references show larger errors than training did.",
        "Check the analyser or the lab results, and then train the model again.",
    ),
    "model_failed": ("The model gave no number.", "Read the gateway's log. If this goes on, deploy another model."),
    "self_test_failed": (
        "The model no longer gives its known test results.",
        "Restart the gateway. If it happens again, replace the gateway's hardware.",
    ),
    "state_lost": (
        "What the sensor knew before a restart may be lost.",
        "Give a lab result, or check the estimate and use `softsense accept --lost-state`.",
    ),
    "clock_step": (
        "The gateway's clock was set a short time ago.",
        "Wait. If this happens often, check the gateway's time service.",
    ),
    "loop_test": ("This is a test value from commissioning.", "Do not act on it."),
}
_UNKNOWN_WORD = ("Another release of softsense gave this reason.", "Look it up in the manual of that release.")


def in_plain_words(reason: str) -> PlainReason:
    word, _, tag = reason.partition(":")
    meaning, remedy = WORDS.get(word, _UNKNOWN_WORD)
    return PlainReason(reason, meaning.format(tag=tag), remedy.format(tag=tag))
