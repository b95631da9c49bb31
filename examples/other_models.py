"""Any scikit-learn model on symbolic data: a random forest, MDS and local outlier factors."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.manifold import smacof
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline

import sda_jax as sda

flights = sda.datasets.load_flights().dropna()
routes, counts = sda.aggregate(
    flights, ["origin", "dest"], histograms=["dep_delay", "arr_delay"], return_counts=True
)
routes = routes[counts >= 100]
origin = routes.index.get_level_values("origin").to_numpy()

forest = make_pipeline(sda.MallowsFeatures(), RandomForestClassifier(random_state=0))
accuracy = cross_val_score(forest, routes, origin, cv=5).mean()
print(f"The delays alone tell a route's airport {accuracy:.0%} of the time")

distances = sda.pairwise_distances(routes).to_numpy()
start = sda.PCA(2).fit_transform(routes).to_numpy()
places, stress = smacof(distances, init=start, n_init=1, normalized_stress=True)
print(f"Multidimensional scaling maps the routes to a plane, with the stress {stress:.2f}")

factors = -LocalOutlierFactor(metric="precomputed").fit(distances).negative_outlier_factor_
unusual = pd.Series(factors, routes.index).nlargest(3).index
print("The most unusual routes, by their quantiles of departure delay")
print(routes.loc[unusual, "dep_delay"].sda.quantile([0.5, 0.9, 0.99, 1]).round())
