//! Recipes, right and wrong.
