"""From a configuration to a result: `stages` plans, `fitting` trains and `scoring` scores."""
