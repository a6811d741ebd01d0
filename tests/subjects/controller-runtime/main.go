// A controller-runtime operator for Brownout to judge. It is sound unless --flaw plants a mistake.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func main() {
	var planted flaw
	flag.Var(&planted, "flaw", fmt.Sprintf("one of %v", allFlaws))
	namespace := flag.String("namespace", "default", "the namespace to serve")
	renewDeadline := flag.Duration("leader-elect", 0, "elect a leader, who gives up after this long without a renewal")
	flag.Parse()
	ctrl.SetLogger(textlogger.NewLogger(textlogger.NewConfig()))
	if err := run(ctrl.SetupSignalHandler(), planted, *namespace, *renewDeadline); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, planted flaw, namespace string, renewDeadline time.Duration) error {
	config := ctrl.GetConfigOrDie()
	if err := awaitNamespace(ctx, config, planted, namespace); err != nil {
		return err
	}
	addWidgets(scheme.Scheme)
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                 server.Options{BindAddress: "0"},
		Cache:                   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		LeaderElection:          renewDeadline > 0,
		LeaderElectionID:        "widgets",
		LeaderElectionNamespace: namespace,
		LeaseDuration:           new(renewDeadline + time.Second),
		RenewDeadline:           &renewDeadline,
		RetryPeriod:             new(500 * time.Millisecond),
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		Complete(&reconciler{Client: manager.GetClient(), flaw: planted})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// awaitNamespace is the call that many operators make before their framework's retries can help.
func awaitNamespace(ctx context.Context, config *rest.Config, planted flaw, namespace string) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		request := client.RESTClient().Get().AbsPath("/api/v1/namespaces", namespace)
		if planted != noTimeout {
			request.Timeout(2 * time.Second)
		}
		if planted == ignoreRetryAfter {
			request.MaxRetries(0)
		}
		err := request.Do(ctx).Error()
		if err == nil || planted == exitAtStartup {
			return err
		}
		log.Printf("cannot get the namespace: %v", err)
		switch planted {
		case stuckAtStartup:
			pause = time.Hour
		case hotLoop:
			pause = 5 * time.Millisecond
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
