package example.brownout;

import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.NamespaceBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import java.util.UUID;

/** A new namespace on a cluster that all tests share, and that ends with the JVM. */
final class Namespace {
  static final LocalCluster CLUSTER = LocalCluster.start();
  private static final KubernetesClient DIRECT =
      new KubernetesClientBuilder().withConfig(CLUSTER.config()).build();

  final String name = "test-" + UUID.randomUUID();

  Namespace() {
    DIRECT
        .resource(new NamespaceBuilder().withNewMetadata().withName(name).endMetadata().build())
        .create();
  }

  void createWork(String work) {
    DIRECT
        .resource(
            new ConfigMapBuilder()
                .withNewMetadata()
                .withNamespace(name)
                .withName(work)
                .endMetadata()
                .build())
        .create();
  }
}
