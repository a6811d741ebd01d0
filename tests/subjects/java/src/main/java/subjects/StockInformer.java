package subjects;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import java.util.concurrent.CountDownLatch;

/** Watches ConfigMaps with fabric8's informer, as it comes. Its argument is a namespace. */
public final class StockInformer implements ResourceEventHandler<ConfigMap> {
  public static void main(String[] arguments) throws InterruptedException {
    KubernetesClient client = new KubernetesClientBuilder().build();
    System.out.println("starting");
    client.configMaps().inNamespace(arguments[0]).inform(new StockInformer());
    new CountDownLatch(1).await();
  }

  @Override
  public void onAdd(ConfigMap added) {
    System.out.println("saw " + added.getMetadata().getName());
  }

  @Override
  public void onUpdate(ConfigMap before, ConfigMap after) {}

  @Override
  public void onDelete(ConfigMap deleted, boolean isStateUnknown) {}
}
