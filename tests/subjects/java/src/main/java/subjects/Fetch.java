package subjects;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Prints what the JDK's own client gets from each URL. */
public final class Fetch {
  private Fetch() {}

  public static void main(String[] urls) throws Exception {
    var client = HttpClient.newHttpClient();
    for (var url : urls) {
      var request = HttpRequest.newBuilder(URI.create(url)).build();
      var reply = client.send(request, HttpResponse.BodyHandlers.ofString());
      System.out.println("java: " + reply.statusCode() + " " + reply.body());
    }
  }
}
