"""Why a metric moved: which segments and inputs have a share in the change, and which can be blamed for it."""
