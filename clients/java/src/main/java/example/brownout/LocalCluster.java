package example.brownout;

import io.fabric8.kubernetes.client.Config;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * The etcd and kube-apiserver that {@code brownout setup} fetched. They end when this is closed, or
 * the JVM dies.
 */
public final class LocalCluster implements AutoCloseable {
  private final Program program;

  private LocalCluster(List<String> flags, Path... apply) {
    var arguments = new ArrayList<>(List.of("cluster", "--until-stdin-closes"));
    arguments.addAll(flags);
    for (Path path : apply) {
      arguments.add("--apply=" + path);
    }
    program = Program.begin(Program.command(arguments));
  }

  /** Starts one, and applies manifests, folders of them, kustomizations and Helm charts. */
  public static LocalCluster start(Path... apply) {
    return new LocalCluster(List.of(), apply);
  }

  /** Adds kube-controller-manager and a simulated node, so that pods turn Ready. */
  public static LocalCluster startWithControllers(Path... apply) {
    return new LocalCluster(List.of("--controllers"), apply);
  }

  /** An administrator's, which leads straight to the API server. */
  public Path kubeconfig() {
    return Path.of(program.said("kubeconfig"));
  }

  /** The same, for fabric8. */
  public Config config() {
    return Config.fromKubeconfig(kubeconfig().toFile());
  }

  @Override
  public void close() {
    program.close();
  }
}
