"""scikit-learn estimators for symbolic tables."""
