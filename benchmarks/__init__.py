"""Speed, memory and precision. Run each as `python -m benchmarks.NAME`.

A script exits with status 1 on a wrong result, and never on a slow one.
"""
