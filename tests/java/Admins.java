import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.FeatureUpdate;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.MemberToRemove;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.RemoveMembersFromConsumerGroupOptions;
import org.apache.kafka.clients.admin.UpdateFeaturesOptions;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.InvalidPartitionsException;
import org.apache.kafka.common.errors.TopicExistsException;
import org.apache.kafka.common.errors.UnknownMemberIdException;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;
import org.apache.kafka.common.errors.UnsupportedVersionException;

/** Admin calls. Those that change something return once the change is visible. */
class Admins {
    static final String TRANSACTION_VERSION = "transaction.version";
    static final Map<String, Admin> ADMINS = new ConcurrentHashMap<>();

    static Object run(String name, JsonNode call) throws Exception {
        String bootstrap = call.get("bootstrap").asText();
        if (name.equals("close")) {
            Admin admin = ADMINS.remove(bootstrap);
            if (admin != null) admin.close(Duration.ZERO);
            return null;
        }
        Admin admin = ADMINS.computeIfAbsent(
                bootstrap, unused -> Admin.create(Oracle.configuration(call, Map.of())));
        String topic = call.path("topic").asText();
        int count = call.path("partitions").asInt();
        return switch (name) {
            case "create_topic" -> {
                var config = Oracle.strings(call.get("config"));
                try {
                    create(admin, new NewTopic(topic, count, (short) -1).configs(config));
                } catch (ExecutionException error) {
                    // Kafka 2.1 cannot be asked for its default number of replicas.
                    if (!(error.getCause() instanceof UnsupportedVersionException)) throw error;
                    create(admin, new NewTopic(topic, count, (short) 1).configs(config));
                }
                yield awaitUsable(admin, topic, count);
            }
            case "grow_topic" -> {
                var wanted = Map.of(topic, NewPartitions.increaseTo(count));
                change(admin.createPartitions(wanted).all(), InvalidPartitionsException.class);
                yield awaitUsable(admin, topic, count);
            }
            case "delete_topic" -> {
                change(admin.deleteTopics(List.of(topic)).all(), UnknownTopicOrPartitionException.class);
                yield Oracle.eventually(
                        topic + " to go", () -> admin.listTopics().names().get().contains(topic) ? null : true);
            }
            case "delete_records" -> {
                var all = Map.of(new TopicPartition(topic, 0), RecordsToDelete.beforeOffset(-1));
                admin.deleteRecords(all).all().get();
                yield null;
            }
            case "topics" -> admin.listTopics().names().get();
            case "producer_ids" -> producerIds(admin, new TopicPartition(topic, call.get("partition").asInt()));
            case "remove_member" -> {
                var member = new MemberToRemove(call.get("instance").asText());
                var options = new RemoveMembersFromConsumerGroupOptions(List.of(member));
                var removal = admin.removeMembersFromConsumerGroup(call.get("group").asText(), options);
                change(removal.memberResult(member), UnknownMemberIdException.class);
                yield null;
            }
            case "subscribe_to_metrics" -> subscribeToMetrics(admin, Oracle.strings(call.get("config")));
            case "delegation_token" -> {
                try (var owner = Admin.create(Oracle.configuration(call, Map.of()))) {
                    var token = owner.createDelegationToken().delegationToken().get();
                    yield List.of(token.tokenInfo().tokenId(), token.hmacAsBase64String());
                }
            }
            case "await_in_sync" -> awaitInSync(admin);
            case "transaction" -> transaction(admin, call.get("id").asText());
            case "set_transaction_version" -> setTransactionVersion(admin, (short) call.get("level").asInt());
            default -> throw new IllegalArgumentException(name);
        };
    }

    static void create(Admin admin, NewTopic topic) throws Exception {
        change(admin.createTopics(List.of(topic)).all(), TopicExistsException.class);
    }

    /** The client repeats a request whose reply is late, and then hears that it is already done. */
    static void change(KafkaFuture<Void> result, Class<?> alreadyDone) throws Exception {
        try {
            result.get();
        } catch (ExecutionException error) {
            if (!alreadyDone.isInstance(error.getCause())) throw error;
        }
    }

    /** Metadata names a leader before that broker is ready, so ask each leader itself. */
    static boolean awaitUsable(Admin admin, String topic, int count) throws Exception {
        var ends = new HashMap<TopicPartition, OffsetSpec>();
        for (int partition = 0; partition < count; partition++) {
            ends.put(new TopicPartition(topic, partition), OffsetSpec.latest());
        }
        return Oracle.eventually("the leaders of " + topic, () -> {
            var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
            if (description.partitions().size() < count) return null;
            admin.listOffsets(ends).all().get();
            return true;
        });
    }

    static boolean awaitInSync(Admin admin) throws Exception {
        var internalToo = new ListTopicsOptions().listInternal(true);
        return Oracle.eventually("every replica to be in sync", () -> {
            var names = admin.listTopics(internalToo).names().get();
            for (var topic : admin.describeTopics(names).allTopicNames().get().values()) {
                for (TopicPartitionInfo partition : topic.partitions()) {
                    if (partition.isr().size() < partition.replicas().size()) return null;
                }
            }
            return true;
        });
    }

    static List<Long> producerIds(Admin admin, TopicPartition partition) throws Exception {
        var found = Oracle.eventually(
                "the producers of " + partition,
                () -> admin.describeProducers(List.of(partition)).partitionResult(partition).get());
        return found.activeProducers().stream().map(producer -> producer.producerId()).toList();
    }

    static List<Object> transaction(Admin admin, String id) throws Exception {
        var found = Oracle.eventually(id, () -> admin.describeTransactions(List.of(id)).description(id).get());
        return List.of(found.state().toString(), found.producerId(), found.producerEpoch(), found.coordinatorId());
    }

    static boolean subscribeToMetrics(Admin admin, Map<String, String> config) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.CLIENT_METRICS, "all");
        var changes = config.entrySet().stream()
                .map(it -> new AlterConfigOp(new ConfigEntry(it.getKey(), it.getValue()), AlterConfigOp.OpType.SET))
                .toList();
        admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
        return Oracle.eventually("the subscription", () -> {
            var found = admin.describeConfigs(List.of(resource)).all().get().get(resource).get("metrics");
            return found != null && config.get("metrics").equals(found.value()) ? true : null;
        });
    }

    static boolean setTransactionVersion(Admin admin, short level) throws Exception {
        var update = new FeatureUpdate(level, FeatureUpdate.UpgradeType.UPGRADE);
        admin.updateFeatures(Map.of(TRANSACTION_VERSION, update), new UpdateFeaturesOptions()).all().get();
        return Oracle.eventually("the new feature level", () -> {
            var features = admin.describeFeatures().featureMetadata().get().finalizedFeatures();
            return features.get(TRANSACTION_VERSION).maxVersionLevel() == level ? true : null;
        });
    }
}
