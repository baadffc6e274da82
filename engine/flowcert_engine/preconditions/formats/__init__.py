"""The files that hold a precondition: JSON, VNN-LIB and SMT-LIB."""
