"""A fitted model as frozen data that predicts: nothing here trains or imports scikit-learn."""
