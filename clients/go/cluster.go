package brownout

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ClusterOptions says what a local cluster starts with.
type ClusterOptions struct {
	// Apply lists manifests, folders of them, kustomizations and Helm charts.
	Apply []string
	// Controllers adds kube-controller-manager and a simulated node, so that pods turn Ready.
	Controllers bool
}

// Cluster is a throwaway etcd and kube-apiserver, for a suite that has no envtest.
type Cluster struct {
	// Config is an administrator's, and leads straight to the API server.
	Config *rest.Config
	// Kubeconfig is the path of a file that does the same.
	Kubeconfig string

	stop func()
}

// StartCluster runs the programs that `brownout setup` fetched, until Stop or the end of this process.
// It takes no testing.TB, so that TestMain can start one cluster for all tests.
func StartCluster(options ClusterOptions) (*Cluster, error) {
	process := command("cluster", "--until-stdin-closes")
	for _, path := range options.Apply {
		process.Args = append(process.Args, "--apply="+path)
	}
	if options.Controllers {
		process.Args = append(process.Args, "--controllers")
	}
	ready, stop, err := begin(process)
	if err != nil {
		return nil, fmt.Errorf("brownout: start a cluster: %w", err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", ready.Kubeconfig)
	if err != nil {
		stop()
		return nil, fmt.Errorf("brownout: read the cluster's kubeconfig: %w", err)
	}
	return &Cluster{Config: config, Kubeconfig: ready.Kubeconfig, stop: stop}, nil
}

// Stop ends the servers, and removes their data.
func (c *Cluster) Stop() { c.stop() }
