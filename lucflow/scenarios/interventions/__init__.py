"""A scenario's interventions in the trend. Each changes the demand or the cells' suitability."""
