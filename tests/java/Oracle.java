import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.common.errors.RetriableException;

/**
 * Apache's Java clients as a service for the Rust tests, so that they share one JVM.
 *
 * <p>It prints its port, and runs until its input closes. Each connection carries one call: a line
 * of JSON, answered by any number of rows (arrays) and then an object with "ok" or "error". Bytes
 * travel as Latin-1 strings.
 */
public class Oracle {
    static final Duration PATIENCE = Duration.ofSeconds(120);
    static final ObjectMapper JSON = new ObjectMapper();

    interface Rows {
        void add(Object... fields) throws IOException;
    }

    public static void main(String[] arguments) throws IOException {
        var server = new ServerSocket(0, 128, InetAddress.getLoopbackAddress());
        new Thread(() -> accept(server)).start();
        System.out.println(server.getLocalPort());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    static Object dispatch(JsonNode call, Rows rows) throws Exception {
        String[] name = call.get("call").asText().split("\\.");
        return switch (name[0]) {
            case "admin" -> Admins.run(name[1], call);
            case "consumer" -> Consumers.run(name[1], call, rows);
            case "settings" -> Settings.effective(call.get("file").asText());
            case "tls" -> Handshakes.run(name[1], call);
            case "producer" -> Producers.run(name[1], call);
            default -> throw new IllegalArgumentException(name[0]);
        };
    }

    static void accept(ServerSocket server) {
        try {
            while (true) {
                Socket socket = server.accept();
                new Thread(() -> serve(socket)).start();
            }
        } catch (IOException error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    static void serve(Socket socket) {
        try (socket; var out = new BufferedOutputStream(socket.getOutputStream())) {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
            var reply = new HashMap<String, Object>();
            try {
                reply.put("ok", dispatch(JSON.readTree(in.readLine()), row -> writeLine(out, row)));
            } catch (Exception error) {
                reply.put("error", describe(error));
            }
            writeLine(out, reply);
        } catch (IOException error) {
            error.printStackTrace();
        }
    }

    static void writeLine(OutputStream out, Object value) throws IOException {
        out.write(JSON.writeValueAsBytes(value));
        out.write('\n');
    }

    static String describe(Throwable error) {
        return error + (error.getCause() == null ? "" : ", caused by " + describe(error.getCause()));
    }

    /** Repeats a query until it gives something other than null or a retriable error. */
    static <T> T eventually(String what, Callable<T> query) throws Exception {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        Throwable last = null;
        while (System.nanoTime() - deadline < 0) {
            try {
                T answer = query.call();
                if (answer != null) return answer;
            } catch (ExecutionException | RetriableException error) {
                last = error instanceof ExecutionException ? error.getCause() : error;
                if (!(last instanceof RetriableException)) throw error;
            }
            Thread.sleep(20);
        }
        throw new IllegalStateException("gave up waiting for " + what, last);
    }

    /** A client's configuration: patient timeouts, the given defaults, then the call's own. */
    static Map<String, Object> configuration(JsonNode call, Map<String, Object> defaults) {
        var configuration = new HashMap<String, Object>();
        configuration.put("bootstrap.servers", call.get("bootstrap").asText());
        configuration.put("request.timeout.ms", 60_000);
        configuration.put("default.api.timeout.ms", (int) PATIENCE.toMillis());
        configuration.put("retry.backoff.ms", 20);
        configuration.put("enable.metrics.push", false);
        configuration.putAll(defaults);
        configuration.putAll(strings(call.path("properties")));
        return configuration;
    }

    static Map<String, String> strings(JsonNode pairs) {
        var strings = new HashMap<String, String>();
        pairs.forEach(pair -> strings.put(pair.get(0).asText(), pair.get(1).asText()));
        return strings;
    }

    static byte[] bytes(JsonNode text) {
        return text.isNull() ? null : text.asText().getBytes(ISO_8859_1);
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, ISO_8859_1);
    }
}
