"""The checks that come before any learning: constants, ids, leaks and repeated rows."""
