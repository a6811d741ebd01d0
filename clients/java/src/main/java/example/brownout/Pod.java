package example.brownout;

import brownout.v1.VerdictOuterClass.Verdict;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * The sidecar that {@code brownout inject} added to a pod. Closing it ends the faults that it
 * holds.
 */
public final class Pod implements AutoCloseable {
  /** A verdict, and the report as {@code brownout ctl verify} prints it. */
  public record Judged(Verdict verdict, String text) {}

  private final List<String> pod;
  private final Brownout sidecar;
  private final Target everything;
  private volatile Fault held;

  private Pod(Path kubeconfig, String selector) {
    pod = List.of("ctl", "--pod=" + selector, "--kubeconfig=" + kubeconfig);
    sidecar = Brownout.launch(ctl("forward"));
    everything = new Target(sidecar, "", "", null, kubeconfig);
  }

  /**
   * Waits for the sidecar of NS/NAME, or of the one pod that NS/KEY=VALUE selects, and forwards a
   * port to it.
   */
  public static Pod dial(Path kubeconfig, String pod) {
    return new Pod(kubeconfig, pod);
  }

  /** Injects a profile on the sidecar's own targets. Judge it with {@link #verify}. */
  public Fault hold(Profile profile) {
    held = everything.hold(profile);
    return held;
  }

  /**
   * Judges the last profile, with the pod's restarts and logs, and fails the test unless it is
   * PASS.
   */
  public void verify(Duration settle) {
    Judged judged = verdict(settle);
    if (judged.verdict() != Verdict.VERDICT_PASS) {
      throw new AssertionError("\n" + judged.text());
    }
  }

  /** {@link #verify} for a test that wants to look for itself. */
  public Judged verdict(Duration settle) {
    var command = Program.command(ctl("verify", "--settle=" + settle.toMillis() + "ms"));
    if (held != null && held.isPolled()) {
      command.command().add("--polled");
    }
    return BrownoutException.plainly(
        () -> {
          Process process = command.redirectErrorStream(true).start();
          String text = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
          return switch (process.waitFor()) {
            case 0 -> new Judged(Verdict.VERDICT_PASS, text);
            case 1 -> new Judged(Verdict.VERDICT_FAIL, text);
            case 3 -> new Judged(Verdict.VERDICT_INCONCLUSIVE, text);
            default -> throw new BrownoutException(text, null);
          };
        });
  }

  private List<String> ctl(String... action) {
    var arguments = new ArrayList<>(pod);
    arguments.addAll(List.of(action));
    return arguments;
  }

  @Override
  public void close() {
    sidecar.close();
  }
}
