"""Every command once, on the example."""

import shlex

PROBLEM = "nets/digits.onnx specs/seven.vnnlib"
# Each command line, its exit status, and something that it prints.
TOUR = [
    ("init .", 0, "Wrote the example"),
    ("check certifier.cf", 0, "2 proved"),
    ("check broken.cf --witness witness", 1, "unsound"),
    ("format intervals.cf", 0, ""),
    (f"bounds deepz {PROBLEM}", 0, "Guaranteed"),
    (f"compare interval crown {PROBLEM} --plot plot.png", 0, "holds"),
    (f"certify certifier.cf {PROBLEM}", 0, "holds"),
    ("certify certifier.cf nets/digits.onnx specs/seven_wide.vnnlib", 1, "violated"),
    ("radius deeppoly nets/digits.onnx --data data/digits.csv --limit 1 --single-pass", 0, "0."),
    (f"compete certifier.cf {PROBLEM} result.txt 600", 0, "unsat"),
    ("precondition nets/tiny.onnx --input 1,2 --export 'ré gion.json'", 0, "Rows"),
    ("member 'ré gion.json' --input 1,2", 0, "member"),
    ("repair nets/tiny.onnx specs/tiny.vnnlib --output 'ré paré.onnx'", 0, "holds"),
]


def take_tour(flowcert):
    """`flowcert` runs the command with some arguments, in one folder."""
    for line, status, printed in TOUR:
        done = flowcert(*shlex.split(line))
        assert (done.returncode, printed in done.stdout) == (status, True), (line, done)
