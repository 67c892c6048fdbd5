"""The ``orbayes`` program."""

from orbayes.shared.cli.program import Program

main = Program(
    "orbayes",
    __name__,
    {
        "train": "Train flight models from scenes and labels.",
        "simulate": "Make a modelled capture of a camera.",
        "classify": "Map scenes with the same core that flies.",
        "evaluate": "Score maps against labels.",
        "qualify": "Say whether a model is fit to fly.",
        "change": "Map what changed between two dates.",
        "pack": "Make a model image from a ReLU network in ONNX.",
        "inspect": "Check and describe a model, product, map, image or run.",
        "keygen": "Make a signing key pair.",
        "rekey": "Prepare an upload that adds or revokes keys.",
        "flash": "Write a signed model into a satellite image.",
        "sign": "Prepare a model for upload.",
        "contact": "Run one pass with a satellite.",
        "decode": "Turn a product into a map, or fetched raw data into a cube.",
        "navigate": "Make a capture's navigation file from an orbit.",
        "dictionary": "Describe the link's packets in XTCE.",
        "overview": "Show a folder of products as a page, and label pixels on it.",
        "suggest": "Propose pixels that are worth labelling.",
        "update": "Teach a trained model with new labels.",
    },
    help="The ground tools of Orbayes: Bayesian land-cover classification that runs on a satellite.",
)
