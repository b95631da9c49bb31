"""Kinds of flight route, by their delays and distances, as prototypes and as rules."""

import sda_jax as sda

flights = sda.datasets.load_flights().dropna()
routes, counts = sda.aggregate(
    flights,
    ["origin", "dest"],
    histograms=["arr_delay"],
    intervals=["distance"],
    return_counts=True,
)
routes = routes[counts >= 100]
scaler = sda.StandardScaler().fit(routes)
scaled = scaler.transform(routes)

scores = {k: sda.silhouette_score(scaled, sda.KMeans(k).fit_predict(scaled)) for k in range(2, 7)}
kmeans = sda.KMeans(max(scores, key=scores.get)).fit(scaled)
typical = scaler.inverse_transform(kmeans.cluster_centers_)
print("Mean delay and distance of each cluster's typical route")
print(typical.apply(lambda column: column.sda.mean()).round(1), end="\n\n")

# In hundreds of miles, distance weighs about as much as the minutes of delay, and reads well.
routes = routes.assign(hundred_miles=routes.pop("distance").sda.mean().round(-2) / 100)
tree = sda.DivisiveClustering(5).fit(routes)
print(tree.tree_text(), end="\n\n")
for cluster, rule in enumerate(tree.rules_):
    print(f"{cluster}: {rule}")
print(f"\n{sda.permutation_test(scaled, 'origin', strata='dest')}")
