// Package examples tests a small operator against envtest, which needs KUBEBUILDER_ASSETS.
package examples

import (
	"context"
	"io"
	"log"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// cluster leads straight to envtest's API server.
var cluster *rest.Config

func TestMain(m *testing.M) {
	ctrl.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(io.Discard))))
	environment := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute}
	// Otherwise it looks for an address on the default route.
	environment.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	var err error
	if cluster, err = environment.Start(); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := environment.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// What the reconciler does with an error.
func retrying(err error) error { return err }
func swallowing(error) error   { return nil }

// operator creates a Secret for each ConfigMap of a namespace.
func operator(api *rest.Config, namespace string, onError func(error) error) func(context.Context, io.Writer) error {
	return func(ctx context.Context, logs io.Writer) error {
		manager, err := ctrl.NewManager(api, ctrl.Options{
			Logger:     textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(logs))),
			Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
			Metrics:    server.Options{BindAddress: "0"},
			Controller: config.Controller{SkipNameValidation: new(true)},
		})
		if err != nil {
			return err
		}
		createSecret := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
			return ctrl.Result{}, onError(client.IgnoreAlreadyExists(manager.GetClient().Create(ctx, secret)))
		}
		if err := ctrl.NewControllerManagedBy(manager).For(&corev1.ConfigMap{}).Complete(reconcile.Func(createSecret)); err != nil {
			return err
		}
		return manager.Start(ctx)
	}
}

func newNamespace(t testing.TB) string {
	t.Helper()
	wanted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	namespace, err := kubernetes.NewForConfigOrDie(cluster).CoreV1().Namespaces().Create(context.Background(), wanted, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// createWork makes a ConfigMap, not through Brownout.
func createWork(t testing.TB, namespace, name string) {
	t.Helper()
	work := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := kubernetes.NewForConfigOrDie(cluster).CoreV1().ConfigMaps(namespace).Create(context.Background(), work, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
}

func namespaceWithWork(t testing.TB) string {
	t.Helper()
	namespace := newNamespace(t)
	createWork(t, namespace, "first")
	return namespace
}
