"""From trained models and a scenario's interventions to future maps, on arrays."""
