"""Stratified group splits and folds."""
