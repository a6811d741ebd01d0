package main

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// keepProbing marks each Widget Ready for as long as it can count the ConfigMaps, and counts them again each period.
func keepProbing(manager ctrl.Manager, planted flaws, period time.Duration) error {
	writer, isLooping := manager.GetClient(), false
	probe := func(ctx context.Context, widget *Widget) (ctrl.Result, error) {
		err := manager.GetAPIReader().List(ctx, &corev1.ConfigMapList{}, client.InNamespace(widget.Namespace))
		ready, message := "True", ""
		switch {
		case err != nil && planted.has(flips):
			ready = "False"
		case planted.has(loops) && (err != nil || isLooping):
			isLooping, message = true, time.Now().String()
		case err != nil:
			return ctrl.Result{}, err
		}
		// The server ignores a patch that changes nothing, so that starts no reconcile.
		status := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q,"message":%q}]}}`, ready, message)
		if err := writer.Status().Patch(ctx, widget, client.RawPatch(types.MergePatchType, status)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		return ctrl.Result{RequeueAfter: period}, nil
	}
	return ctrl.NewControllerManagedBy(manager).For(&Widget{}).Complete(reconcile.AsReconciler(writer, probeFunc(probe)))
}

type probeFunc func(context.Context, *Widget) (ctrl.Result, error)

func (p probeFunc) Reconcile(ctx context.Context, widget *Widget) (ctrl.Result, error) {
	return p(ctx, widget)
}

// wearing has the flaws that grow with each new watch of the Widgets.
type wearing struct {
	next      http.RoundTripper
	planted   flaws
	plain     *rest.Config
	namespace string
}

var watchesOpened atomic.Int64

func (w wearing) RoundTrip(request *http.Request) (*http.Response, error) {
	if !request.URL.Query().Has("watch") || !strings.HasSuffix(request.URL.Path, "/widgets") {
		return w.next.RoundTrip(request)
	}
	if w.planted.has(neverResets) {
		time.Sleep(min(50*time.Millisecond<<min(watchesOpened.Load(), 20), 5*time.Minute))
	}
	response, err := w.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	watchesOpened.Add(1)
	if w.planted.has(leaksThreads) {
		go func() {
			runtime.LockOSThread()
			select {}
		}()
	}
	if w.planted.has(leaksWatches) {
		go wait.Forever(w.holdAWatch, time.Second)
	}
	return response, nil
}

func (w wearing) holdAWatch() {
	secrets := typedcorev1.NewForConfigOrDie(w.plain).Secrets(w.namespace)
	if watch, err := secrets.Watch(context.Background(), metav1.ListOptions{}); err == nil {
		for range watch.ResultChan() {
		}
	}
}
