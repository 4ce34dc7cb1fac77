"""From a scikit-learn estimator and a data frame to an audit."""
