package subjects;

import io.fabric8.kubernetes.api.model.APIGroup;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.api.model.GenericKubernetesResourceList;
import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.Watcher;
import io.fabric8.kubernetes.client.WatcherException;
import io.fabric8.kubernetes.client.dsl.NonNamespaceOperation;
import io.fabric8.kubernetes.client.dsl.Resource;
import io.fabric8.kubernetes.client.dsl.base.ResourceDefinitionContext;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;

/**
 * A Widget operator on fabric8. Its argument is a namespace, and FLAW in its environment plants a
 * mistake: one of those that {@code python/widget_work.py} describes. LIFE turns it into {@link
 * Life}.
 */
public final class Widgets implements Watcher<GenericKubernetesResource> {
  static final String FLAW = System.getenv().getOrDefault("FLAW", "");
  private static final long PAUSE_MILLIS = 1500;

  private final KubernetesClient client;
  private final String namespace;
  private final NonNamespaceOperation<
          GenericKubernetesResource,
          GenericKubernetesResourceList,
          Resource<GenericKubernetesResource>>
      widgets;
  private final BlockingQueue<String> pending = new LinkedBlockingQueue<>();
  private final Semaphore watchEnded = new Semaphore(0);
  private volatile boolean hasFailed;

  private Widgets(KubernetesClient client, String namespace, String kind) {
    this.client = client;
    this.namespace = namespace;
    widgets = client.genericKubernetesResources(definition(kind)).inNamespace(namespace);
  }

  static ResourceDefinitionContext definition(String kind) {
    return new ResourceDefinitionContext.Builder()
        .withGroup("brownout.example")
        .withVersion("v1")
        .withKind(kind)
        .withPlural(kind.toLowerCase(Locale.ROOT) + "s")
        .withNamespaced(true)
        .build();
  }

  private static KubernetesClient connect() {
    // The client's own retries would hide a short fault from the flaws, and it has none for a
    // silent watch.
    var config =
        new ConfigBuilder(Config.autoConfigure(null))
            .withRequestRetryBackoffLimit(0)
            .withWatchReconnectLimit(0)
            .withRequestTimeout(15_000)
            .build();
    return new KubernetesClientBuilder().withConfig(config).build();
  }

  public static void main(String[] arguments) throws InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, crash) -> {
          System.err.print("Exception in thread \"" + thread.getName() + "\" ");
          crash.printStackTrace();
          System.exit(1);
        });
    var client = connect();
    String namespace = arguments[0];
    var operator = new Widgets(client, namespace, "Widget");
    operator.startUp();
    if (System.getenv("LIFE") == null) {
      operator.run(operator::reconcile);
      return;
    }
    for (String kind : List.of("Widget", "Gadget")) {
      new Widgets(client, namespace, kind).run(new Life(client, namespace, kind)::reconcile);
    }
  }

  private void run(Consumer<String> reconciler) {
    new Thread(() -> serve(reconciler), "worker").start();
    new Thread(
            () -> {
              try {
                follow();
              } catch (InterruptedException stopped) {
                Thread.currentThread().interrupt();
              }
            },
            "watcher")
        .start();
  }

  private void startUp() throws InterruptedException {
    // On a busy machine, the classes of a first call take longer to load than the limit below.
    try (var throwaway = new KubernetesClientBuilder().build()) {
      throwaway.namespaces().withName(namespace).get();
    }
    System.out.println("starting");
    // Time zero comes when Brownout has read that line.
    Thread.sleep(500);
    String name = System.getenv("RESOLVE");
    if (name != null) {
      persist(1500, () -> InetAddress.getByName(name));
    }
    persist(2000, () -> client.namespaces().withName(namespace).require());
    if (FLAW.equals("strict-discovery")) {
      for (APIGroup group : client.getApiGroups().getGroups()) {
        client.getApiResources(group.getVersions().get(0).getGroupVersion());
      }
    }
  }

  private static void persist(long limitMillis, Callable<?> call) throws InterruptedException {
    while (true) {
      var attempt = new FutureTask<>(call);
      new Thread(attempt).start();
      try {
        attempt.get(limitMillis, TimeUnit.MILLISECONDS);
        return;
      } catch (ExecutionException | TimeoutException error) {
        if (FLAW.equals("exit-at-startup")) {
          throw new IllegalStateException("cannot start", error);
        }
        System.out.println("WARNING: " + error);
        Thread.sleep(FLAW.equals("ignore-retry-after") ? 100 : PAUSE_MILLIS);
      }
    }
  }

  /** A watch from no version begins with every object, so no list is needed. */
  private void follow() throws InterruptedException {
    while (true) {
      watchEnded.drainPermits();
      try (var watch = widgets.watch(this)) {
        hasFailed |= watchEnded.tryAcquire(FLAW.equals("lost-watch") ? 3600 : 50, TimeUnit.SECONDS);
      } catch (KubernetesClientException error) {
        if (FLAW.equals("needs-crd")) {
          throw error;
        }
        System.out.println("WARNING: cannot watch: " + error);
        hasFailed = true;
      }
      Thread.sleep(FLAW.equals("lost-watch") ? Duration.ofHours(1).toMillis() : PAUSE_MILLIS);
    }
  }

  @Override
  public void eventReceived(Action action, GenericKubernetesResource widget) {
    pending.add(widget.getMetadata().getName());
  }

  @Override
  public void onClose(WatcherException cause) {
    watchEnded.release();
  }

  private void serve(Consumer<String> reconciler) {
    while (true) {
      String name;
      try {
        name = pending.take();
      } catch (InterruptedException stopped) {
        return;
      }
      if (FLAW.equals("dead-worker") && hasFailed) {
        return;
      }
      try {
        reconciler.accept(name);
      } catch (KubernetesClientException error) {
        System.out.println("WARNING: cannot reconcile " + name + ": " + error);
        if (!FLAW.equals("swallow-error")) {
          CompletableFuture.delayedExecutor(PAUSE_MILLIS, TimeUnit.MILLISECONDS)
              .execute(() -> pending.add(name));
        }
      }
    }
  }

  private void reconcile(String name) {
    GenericKubernetesResource widget = widgets.withName(name).get();
    if (widget == null || Boolean.TRUE.equals(widget.get("status", "ready"))) {
      return;
    }
    if (FLAW.equals("ready-too-soon")) {
      markReady(widget);
      createConfigMap(widget);
    } else {
      createConfigMap(widget);
      markReady(widget);
    }
  }

  private void createConfigMap(GenericKubernetesResource widget) {
    String name = widget.getMetadata().getName();
    Map<String, String> style = widget.get("spec", "style");
    if (style == null && !FLAW.equals("nil-pointer")) {
      style = Map.of();
    }
    var wanted =
        new ConfigMapBuilder()
            .addToData("color", style.getOrDefault("color", "grey"))
            .withNewMetadata()
            .withNamespace(namespace)
            .addToLabels("widget", name);
    var named =
        FLAW.equals("duplicate") ? wanted.withGenerateName(name + "-") : wanted.withName(name);
    var owned = named.endMetadata().build();
    owned.addOwnerReference(widget);
    try {
      client.resource(owned).create();
    } catch (KubernetesClientException error) {
      if (error.getCode() != 409) {
        throw error;
      }
    }
  }

  private void markReady(GenericKubernetesResource widget) {
    widget.setAdditionalProperty("status", Map.of("ready", true));
    widgets.resource(widget).updateStatus();
  }
}
