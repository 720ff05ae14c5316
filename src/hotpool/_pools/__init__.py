"""The pool classes that users build."""
