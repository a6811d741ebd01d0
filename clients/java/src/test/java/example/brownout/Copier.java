package example.brownout;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.SecretBuilder;
import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** An operator that creates a Secret for each ConfigMap of a namespace. */
record Copier(KubernetesClient client, ScheduledExecutorService worker, boolean retries)
    implements ResourceEventHandler<ConfigMap>, AutoCloseable {
  static Copier start(Config config, String namespace, boolean retries) {
    // Otherwise fabric8 would repeat a failed call by itself.
    var client =
        new KubernetesClientBuilder()
            .withConfig(new ConfigBuilder(config).withRequestRetryBackoffLimit(0).build())
            .build();
    var copier = new Copier(client, Executors.newSingleThreadScheduledExecutor(), retries);
    try {
      client.configMaps().inNamespace(namespace).inform(copier);
    } catch (KubernetesClientException failedOrInterrupted) {
      copier.close();
      throw failedOrInterrupted;
    }
    return copier;
  }

  @Override
  public void onAdd(ConfigMap original) {
    var secret =
        new SecretBuilder()
            .withNewMetadata()
            .withName(original.getMetadata().getName())
            .withNamespace(original.getMetadata().getNamespace())
            .endMetadata()
            .build();
    try {
      client.resource(secret).create();
    } catch (KubernetesClientException error) {
      if (retries) {
        worker.schedule(() -> onAdd(original), 1, TimeUnit.SECONDS);
      }
    }
  }

  @Override
  public void onUpdate(ConfigMap before, ConfigMap after) {}

  @Override
  public void onDelete(ConfigMap original, boolean isStateUnknown) {}

  @Override
  public void close() {
    worker.shutdownNow();
    client.close();
  }
}
