"""Properties of several runs, decided by bounding their difference or a derivative."""
