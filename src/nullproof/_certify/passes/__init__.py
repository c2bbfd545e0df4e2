"""Least squares and logistic regression, certified from sums over pieces of the table."""
