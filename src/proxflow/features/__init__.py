"""From table columns to model features, and the scaling that each fold gives them."""
