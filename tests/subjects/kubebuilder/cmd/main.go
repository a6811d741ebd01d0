// An operator that runs only as it ships: in a cluster, with its own account, settings and certificate.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"time"

	v1 "brownout.example/subjects/kubebuilder/api/v1"
	"brownout.example/subjects/kubebuilder/internal/controller"
	"brownout.example/subjects/kubebuilder/internal/webhook"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	elects := flag.Bool("leader-elect", false, "work only while holding the Lease")
	probes := flag.String("health-probe-bind-address", "0", "where the probes are served")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	domain := os.Getenv("CLUSTER_DOMAIN")
	if domain == "" {
		return errors.New("the variable CLUSTER_DOMAIN is not set")
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	if err := v1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	// These outlast a restart of the API server.
	lease := 90 * time.Second
	renewal := 60 * time.Second
	manager, err := ctrl.NewManager(config, ctrl.Options{
		HealthProbeBindAddress:        *probes,
		LeaderElection:                *elects,
		LeaderElectionID:              "cache.brownout.example",
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &lease,
		RenewDeadline:                 &renewal,
	})
	if err != nil {
		return err
	}
	err = errors.Join(controller.Setup(manager, domain), webhook.Setup(manager), manager.AddHealthzCheck("ping", healthz.Ping))
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
