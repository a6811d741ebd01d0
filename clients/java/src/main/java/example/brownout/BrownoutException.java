package example.brownout;

import io.grpc.StatusRuntimeException;
import java.util.Objects;
import java.util.concurrent.Callable;

/** Brownout could not be started or reached, or it refused a call. */
public final class BrownoutException extends RuntimeException {
  private static final long serialVersionUID = 1;

  BrownoutException(String message, Throwable cause) {
    super(message, cause);
  }

  /** Makes a call, and turns a failure into the server's own words. */
  static <T> T plainly(Callable<T> call) {
    try {
      return call.call();
    } catch (StatusRuntimeException refused) {
      throw new BrownoutException(
          Objects.requireNonNullElse(refused.getStatus().getDescription(), refused.getMessage()),
          refused);
    } catch (RuntimeException unchecked) {
      throw unchecked;
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      throw new BrownoutException("interrupted", interrupted);
    } catch (Exception checked) {
      throw new BrownoutException(checked.toString(), checked);
    }
  }
}
