import com.fasterxml.jackson.databind.JsonNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLServerSocket;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509KeyManager;
import org.apache.kafka.common.security.ssl.DefaultSslEngineFactory;

/** A TLS server that shows any chain, as a broker would not, and the TLS of Apache's clients. */
class Handshakes {
    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static final Map<Integer, SSLServerSocket> SERVERS = new ConcurrentHashMap<>();

    static Object run(String name, JsonNode call) throws Exception {
        return switch (name) {
            case "serve" -> serve(call);
            case "connect" -> connect(call);
            case "close" -> {
                SERVERS.remove(call.get("port").asInt()).close();
                yield null;
            }
            default -> throw new IllegalArgumentException(name);
        };
    }

    /** It requests a certificate, and answers each client with the subject of that. */
    static int serve(JsonNode call) throws Exception {
        var chain = certificates(call.get("chain").asText());
        var clients = KeyStore.getInstance("PKCS12");
        clients.load(null, null);
        clients.setCertificateEntry("ca", certificates(call.get("clients").asText())[0]);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(clients);
        var context = SSLContext.getInstance("TLS");
        var keys = new OneKey(key(call.get("key").asText(), chain[0].getPublicKey().getAlgorithm()), chain);
        context.init(new KeyManager[] {keys}, trust.getTrustManagers(), null);
        var server = (SSLServerSocket) context.getServerSocketFactory().createServerSocket(0, 8, LOOPBACK);
        server.setEnabledProtocols(new String[] {call.get("version").asText()});
        server.setWantClientAuth(true);
        SERVERS.put(server.getLocalPort(), server);
        new Thread(() -> {
            while (!server.isClosed()) answer(server);
        }).start();
        return server.getLocalPort();
    }

    static void answer(SSLServerSocket server) {
        try (var socket = (SSLSocket) server.accept()) {
            socket.startHandshake();
            String subject = "nobody";
            try {
                subject = socket.getSession().getPeerPrincipal().getName();
            } catch (SSLPeerUnverifiedException none) {
                // That is the answer.
            }
            socket.getOutputStream().write((subject + "\n").getBytes());
        } catch (IOException refused) {
            // The client reports it.
        }
    }

    static String connect(JsonNode call) throws Exception {
        var settings = Settings.load(call.get("file").asText()).values();
        var factory = new DefaultSslEngineFactory();
        factory.configure(settings);
        String host = call.get("host").asText();
        int port = call.get("port").asInt();
        var engine = factory.createClientSslEngine(host, port, (String) settings.get("ssl.endpoint.identification.algorithm"));
        try (var socket = (SSLSocket) factory.sslContext().getSocketFactory().createSocket(new Socket(LOOPBACK, port), host, port, true)) {
            socket.setSSLParameters(engine.getSSLParameters());
            return new BufferedReader(new InputStreamReader(socket.getInputStream())).readLine().trim();
        }
    }

    static X509Certificate[] certificates(String path) throws Exception {
        try (var file = Files.newInputStream(Path.of(path))) {
            return CertificateFactory.getInstance("X.509").generateCertificates(file).toArray(X509Certificate[]::new);
        }
    }

    static PrivateKey key(String path, String algorithm) throws IOException, GeneralSecurityException {
        var der = Base64.getMimeDecoder().decode(Files.readString(Path.of(path)).replaceAll("-----.*-----", ""));
        return KeyFactory.getInstance(algorithm).generatePrivate(new PKCS8EncodedKeySpec(der));
    }

    record OneKey(PrivateKey key, X509Certificate[] chain) implements X509KeyManager {
        public String chooseServerAlias(String type, Principal[] issuers, Socket socket) {
            return type.equals(key.getAlgorithm()) ? "own" : null;
        }

        public PrivateKey getPrivateKey(String alias) {
            return key;
        }

        public X509Certificate[] getCertificateChain(String alias) {
            return chain;
        }

        public String[] getServerAliases(String type, Principal[] issuers) {
            return null;
        }

        public String[] getClientAliases(String type, Principal[] issuers) {
            return null;
        }

        public String chooseClientAlias(String[] types, Principal[] issuers, Socket socket) {
            return null;
        }
    }
}
