package example.brownout;

import io.fabric8.kubernetes.client.utils.KubernetesSerialization;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A run of the {@code brownout} program, which ends when this is closed or the JVM dies. */
record Program(Process process, Map<?, ?> greeting) implements AutoCloseable {
  static ProcessBuilder command(List<String> arguments) {
    var command = new ArrayList<>(arguments);
    command.add(0, variable("BROWNOUT_BIN").orElse("brownout"));
    return new ProcessBuilder(command);
  }

  static Optional<String> variable(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isEmpty());
  }

  /** Waits for the line that it prints once it is ready. */
  static Program begin(ProcessBuilder command) {
    Process process;
    try {
      process = command.redirectError(ProcessBuilder.Redirect.INHERIT).start();
    } catch (IOException error) {
      throw new BrownoutException(
          error.getMessage() + "; install Brownout, or set BROWNOUT_BIN", error);
    }
    String line = BrownoutException.plainly(process.inputReader(StandardCharsets.UTF_8)::readLine);
    if (line == null) {
      throw new BrownoutException(
          "cannot start `brownout " + command.command().get(1) + "`; its standard error says why",
          null);
    }
    return new Program(process, new KubernetesSerialization().unmarshal(line, Map.class));
  }

  String said(String field) {
    return (String) greeting.get(field);
  }

  @Override
  public void close() {
    BrownoutException.plainly(
        () -> {
          process.getOutputStream().close();
          return process.waitFor();
        });
  }
}
