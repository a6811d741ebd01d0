clusterDomain: cluster.local
