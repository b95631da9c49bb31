"""Kinds of day, and unusual days, in the daily ranges of New York's weather."""

import pandas as pd

import sda_jax as sda

weather = sda.datasets.load_weather()
season = weather.pop("season")

mixture = sda.IntervalMixture(n_components=range(1, 7)).fit(weather)
print(mixture.summary(), pd.crosstab(mixture.labels_, season, rownames=["component"]), sep="\n\n")

# A January day would be an outlier in July, so each season gets a fit of its own.
outliers = pd.concat(
    sda.RobustIntervalGaussian(level=0.001).fit(days).explain()
    for _, days in weather.groupby(season)
)
print(f"\n{len(outliers)} of {len(weather):,} days are outliers in their season. The furthest:")
print(outliers.nlargest(8, "distance")[["distance", "cause"]].round(1).to_string())
