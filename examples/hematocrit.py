"""Dias and Brito's model of hematocrit on hemoglobin, with bootstrap confidence intervals."""

import sda_jax as sda

blood = sda.datasets.load_hematocrit()
model = sda.DSDRegression().fit(blood[["hemoglobin"]], blood["hematocrit"])
print(model.summary(bootstrap=1000))
print(f"\nUnit 1\n  observed:  {blood.loc[1, 'hematocrit']!r}")
print(f"  predicted: {model.predict(blood[['hemoglobin']])[1]!r}")
