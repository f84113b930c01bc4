"""What all kinds share, as in apimachinery: the model, schemas, diffs, conditions, selectors, quantities and times."""
