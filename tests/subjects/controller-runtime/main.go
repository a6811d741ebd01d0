// A controller-runtime operator for Brownout to judge. It is sound unless --flaw plants a mistake.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	controllerconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

var scratch = flag.Bool("scratch", false, "keep a Secret for as long as a Widget is being made")
var optimistic = flag.Bool("optimistic", false, "name the Widget's resourceVersion when marking it ready")
var resolve = flag.String("resolve", "", "a name to look up first")
var parts = flag.Bool("parts", false, "keep a ConfigMap for each replica of a Widget, and clean up after it")
var life = flag.Bool("life", false, "serve Widgets and Gadgets from their creation to their deletion")
var probeEvery = flag.Duration("probe-every", 0, "keep each Widget's Ready condition, and look again this often")

// After a missed deletion, a new object of the same name comes as an update, with the same generation.
var replaced = predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
	return update.ObjectOld.GetUID() != update.ObjectNew.GetUID()
}}

func main() {
	var planted flaws
	flag.Var(&planted, "flaw", fmt.Sprintf("some of %v, joined by commas", allFlaws))
	namespace := flag.String("namespace", "default", "the namespace to serve")
	renewDeadline := flag.Duration("leader-elect", 0, "elect a leader, who gives up after this long without a renewal")
	discover := flag.Bool("discover", false, "begin with a full discovery")
	flag.Parse()
	ctrl.SetLogger(textlogger.NewLogger(textlogger.NewConfig()))
	log.Print("starting")
	if *resolve != "" {
		awaitName(*resolve, planted)
	}
	if *discover {
		discoverAll(planted)
	}
	if err := run(ctrl.SetupSignalHandler(), planted, *namespace, *renewDeadline); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, planted flaws, namespace string, renewDeadline time.Duration) error {
	config := ctrl.GetConfigOrDie()
	if !planted.has(noTimeout) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return impatient{next} })
	}
	if planted.has(deadWorker) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fatalToWorker{next} })
	}
	if planted.has(lostWatch) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchingOnce{next} })
	}
	if planted.has(leaksThreads) || planted.has(leaksWatches) || planted.has(neverResets) {
		plain := rest.CopyConfig(config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wearing{next, planted, plain, namespace} })
	}
	if err := awaitNamespace(ctx, config, planted, namespace); err != nil {
		return err
	}
	if err := callUnguarded(ctx, config, planted, namespace); err != nil {
		return err
	}
	addWidgets(scheme.Scheme)
	// controller-runtime's own lock gives its requests a timeout. This one has none.
	var lock resourcelock.Interface
	if planted.has(noTimeout) {
		lock = &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "widgets"},
			Client:     coordination.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "patient"},
		}
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                             server.Options{BindAddress: "0"},
		Cache:                               cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Controller:                          controllerconfig.Controller{SkipNameValidation: new(true)},
		LeaderElection:                      renewDeadline > 0,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionID:                    "widgets",
		LeaderElectionNamespace:             namespace,
		LeaseDuration:                       new(renewDeadline + time.Second),
		RenewDeadline:                       &renewDeadline,
		RetryPeriod:                         new(500 * time.Millisecond),
	})
	if err != nil {
		return err
	}
	if err := awaitCRD(ctx, manager.GetRESTMapper(), planted); err != nil {
		return err
	}
	if *life {
		err = keepLives(ctx, manager, planted, namespace)
	} else if *probeEvery > 0 {
		err = keepProbing(manager, planted, *probeEvery)
	} else if *parts {
		err = keepParts(manager, planted)
	} else {
		err = ctrl.NewControllerManagedBy(manager).
			For(&Widget{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, replaced))).
			Owns(&corev1.ConfigMap{}).
			Complete(&reconciler{Client: manager.GetClient(), flaw: planted, scratch: *scratch, finished: map[types.UID]bool{}})
	}
	if err != nil {
		return err
	}
	err = manager.Start(ctx)
	if err != nil && planted.has(outlivesLease) {
		log.Print(err)
		reportShutdown(ctx, config, namespace)
	}
	if err != nil && planted.has(resumes) {
		return run(ctx, planted, namespace, 0)
	}
	return err
}

func reportShutdown(ctx context.Context, config *rest.Config, namespace string) {
	configMaps := typedcorev1.NewForConfigOrDie(config).ConfigMaps(namespace)
	for range 20 {
		progress := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "shutdown-"}}
		if _, err := configMaps.Create(ctx, progress, metav1.CreateOptions{}); err != nil {
			log.Print(err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func awaitName(name string, planted flaws) {
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 1500*time.Millisecond)
		_, err := net.DefaultResolver.LookupHost(ctx, name)
		cancel()
		if err == nil {
			return
		}
		if planted.has(exitAtStartup) {
			log.Fatal(err)
		}
		time.Sleep(time.Second)
	}
}

// awaitNamespace is the call that many operators make before their framework's retries can help.
func awaitNamespace(ctx context.Context, config *rest.Config, planted flaws, namespace string) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		request := client.RESTClient().Get().AbsPath("/api/v1/namespaces", namespace)
		if !planted.has(noTimeout) {
			request.Timeout(2 * time.Second)
		}
		if planted.has(ignoreRetryAfter) {
			request.MaxRetries(0)
		}
		err := request.Do(ctx).Error()
		if err == nil || planted.has(exitAtStartup) {
			return err
		}
		log.Printf("cannot get the namespace: %v", err)
		switch {
		case planted.has(stuckAtStartup):
			pause = time.Hour
		case planted.has(hotLoop):
			pause = 5 * time.Millisecond
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// callUnguarded makes the start-up calls that only a flaw has.
func callUnguarded(ctx context.Context, config *rest.Config, planted flaws, namespace string) (err error) {
	core := typedcorev1.NewForConfigOrDie(config)
	if planted.has(secondCall) {
		_, err = core.Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	}
	if err == nil && planted.has(randomName) {
		registration := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: string(uuid.NewUUID())}}
		_, err = core.ConfigMaps(namespace).Create(ctx, registration, metav1.CreateOptions{})
	}
	return err
}

func awaitCRD(ctx context.Context, mapper meta.RESTMapper, planted flaws) error {
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := mapper.RESTMapping(groupVersion.WithKind("Widget").GroupKind(), groupVersion.Version)
		if err != nil && planted.has(needsCRD) {
			panic(err)
		}
		return err == nil, nil
	})
}

func discoverAll(planted flaws) {
	for {
		_, err := discovery.NewDiscoveryClientForConfigOrDie(ctrl.GetConfigOrDie()).ServerPreferredResources()
		if err != nil && planted.has(strictDiscovery) {
			log.Fatal(err)
		}
		if err == nil || discovery.IsGroupDiscoveryFailedError(err) {
			return
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// impatient bounds the wait for a response's headers. rest.Config's Timeout would cut watches too.
type impatient struct{ next http.RoundTripper }

func (i impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	defer time.AfterFunc(4*time.Second, cancel).Stop()
	return i.next.RoundTrip(request.WithContext(ctx))
}

// workerIsDead is set only under the flaw dead-worker.
var workerIsDead atomic.Bool

type fatalToWorker struct{ next http.RoundTripper }

func (f fatalToWorker) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusInternalServerError {
		workerIsDead.Store(true)
	}
	return response, err
}
