// The franz-go driver. ../README.md describes its command line and report.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	keys, keySize             = 1 << 16, 16
	txnRecords, txnPartitions = 10, 6
	gcPercent                 = 400
)

var (
	bootstrap   = flag.String("bootstrap", "", "brokers")
	topic       = flag.String("topic", "", "topic")
	topics      = flag.Int("topics", 1, "topics to use in turn, when flat")
	threads     = flag.Int("threads", 1, "sending goroutines, when flat")
	payloadPath = flag.String("payload", "", "file of keys and values")
	mode        = flag.String("mode", "", "flat, single, paced or txn")
	size        = flag.Int("size", 100, "bytes in a value")
	compression = flag.String("compression", "none", "none, lz4 or zstd")
	lingerUs    = flag.Int("linger-us", 0, "linger")
	batch       = flag.Int("batch", 256<<10, "bytes in a full batch")
	outstanding = flag.Int("outstanding", 50000, "bound on unacknowledged records")
	rate        = flag.Int("rate", 10000, "records a second, when paced")
	group       = flag.String("offsets", "", "group for which each transaction commits an offset")
	ca          = flag.String("ca", "", "PEM file of trusted certificates, which turns TLS on")
	warmup      = flag.Float64("warmup", 1, "seconds before the measured window")
	seconds     = flag.Float64("seconds", 1, "seconds in the measured window")

	ctx             = context.Background()
	transactionalID = fmt.Sprint("compare-", os.Getpid())
)

func main() {
	flag.Parse()
	debug.SetGCPercent(gcPercent)
	d := driver{client: must(kgo.NewClient(options()...)), payload: must(os.ReadFile(*payloadPath))}
	d.values = (len(d.payload) - keys*keySize) / *size
	d.topics = topicNames()
	d.pool.New = func() any { return new(kgo.Record) }

	warmupRecords := d.fill(*warmup)
	cpuBefore, start := processCPU(), time.Now()
	records := d.fill(*seconds)
	report := map[string]any{
		"cpu_seconds":    (processCPU() - cpuBefore).Seconds(),
		"seconds":        time.Since(start).Seconds(),
		"records":        records,
		"warmup_records": warmupRecords,
		"peak_rss_bytes": peakRSS(),
		"settings": fmt.Sprintf("franz-go 1.22.3 idempotent acks=all linger=%dus batch=%d "+
			"buffered_records=%d compression=%s GOGC=%d goroutines=%d pooled records",
			*lingerUs, *batch, *outstanding, *compression, gcPercent, *threads),
	}
	slices.Sort(d.latencies)
	for name, perMille := range map[string]int{"p50_us": 500, "p99_us": 990, "p999_us": 999, "max_us": 1000} {
		if rank := (len(d.latencies)*perMille + 999) / 1000; rank > 0 {
			report[name] = d.latencies[rank-1].Seconds() * 1e6
		}
	}
	check(json.NewEncoder(os.Stdout).Encode(report))
}

func options() []kgo.Opt {
	codec, known := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(),
		"lz4":  kgo.Lz4Compression(),
		"zstd": kgo.ZstdCompression().WithLevel(1),
	}[*compression]
	if !known {
		log.Fatalf("unknown compression %s", *compression)
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(*bootstrap, ",")...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(time.Duration(*lingerUs) * time.Microsecond),
		kgo.ProducerBatchMaxBytes(int32(*batch)),
		kgo.MaxBufferedRecords(*outstanding),
		kgo.ProducerBatchCompression(codec),
		kgo.DisableClientMetrics(),
		// A refused batch waits for new metadata, by default for up to five seconds.
		kgo.MetadataMinAge(10 * time.Millisecond),
	}
	if *ca != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(*ca)))
		opts = append(opts, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	if *mode == "txn" {
		opts = append(opts, kgo.TransactionalID(transactionalID), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if *group != "" {
		// Later versions take a topic's id, and sendOffset has only its name.
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
		opts = append(opts, kgo.MaxVersions(versions))
	}
	return opts
}

func topicNames() (names []string) {
	if *topics == 1 {
		return []string{*topic}
	}
	for number := range *topics {
		names = append(names, fmt.Sprint(*topic, "-", number))
	}
	return names
}

type driver struct {
	client  *kgo.Client
	topics  []string
	payload []byte
	values  int
	pool    sync.Pool
	// Promises run one at a time, and a flush waits for them, so this needs no lock.
	latencies []time.Duration
}

// fill sends for a while, and returns the number of records once all are acknowledged.
func (d *driver) fill(seconds float64) (sent int) {
	d.latencies = nil
	start := time.Now()
	end := start.Add(time.Duration(seconds * float64(time.Second)))
	recycle := func(record *kgo.Record, err error) {
		check(err)
		d.pool.Put(record)
	}
	switch *mode {
	case "flat":
		var senders sync.WaitGroup
		var total atomic.Int64
		for range *threads {
			senders.Go(func() { total.Add(int64(d.flat(end, recycle))) })
		}
		senders.Wait()
		sent = int(total.Load())
	case "single":
		for began := start; began.Before(end); began = time.Now() {
			check(d.client.ProduceSync(ctx, d.record(sent)).FirstErr())
			d.latencies = append(d.latencies, time.Since(began))
			sent++
		}
	case "paced":
		for planned := start; planned.Before(end); planned = planned.Add(time.Second / time.Duration(*rate)) {
			sleepUntil(planned)
			due := planned
			d.client.Produce(ctx, d.record(sent), func(record *kgo.Record, err error) {
				d.latencies = append(d.latencies, time.Since(due))
				recycle(record, err)
			})
			sent++
		}
	case "txn":
		for began := start; began.Before(end); began = time.Now() {
			check(d.client.BeginTransaction())
			for place := range txnRecords {
				record := d.record(sent)
				record.Partition = int32(place % txnPartitions)
				d.client.Produce(ctx, record, recycle)
				sent++
			}
			check(d.client.Flush(ctx))
			if *group != "" {
				d.sendOffset(int64(sent))
			}
			check(d.client.EndTransaction(ctx, kgo.TryCommit))
			d.latencies = append(d.latencies, time.Since(began))
		}
	default:
		log.Fatalf("unknown mode %s", *mode)
	}
	check(d.client.Flush(ctx))
	return sent
}

func (d *driver) flat(end time.Time, promise func(*kgo.Record, error)) (sent int) {
	for ; sent%256 != 0 || time.Now().Before(end); sent++ {
		d.client.Produce(ctx, d.record(sent), promise)
	}
	return sent
}

// franz-go commits offsets only for a group that it consumes in. This is the request that it then
// sends after the flush, under transaction version 2.
func (d *driver) sendOffset(offset int64) {
	partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	partition.Offset = offset
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group = transactionalID, *group
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: *topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}},
	}
	var err error
	request.ProducerID, request.ProducerEpoch, err = d.client.ProducerID(ctx)
	check(err)
	reply := must(request.RequestWith(ctx, d.client))
	check(kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}

func (d *driver) record(index int) *kgo.Record {
	record := d.pool.Get().(*kgo.Record)
	*record = kgo.Record{
		Topic: d.topics[index%len(d.topics)],
		Key:   d.payload[index%keys*keySize:][:keySize],
		Value: d.payload[keys*keySize+index%d.values**size:][:*size],
	}
	return record
}

// An idle Go runtime rounds time.Sleep up to a millisecond, which would count as latency.
func sleepUntil(planned time.Time) {
	for rest := time.Until(planned); rest > 0; rest = time.Until(planned) {
		span := syscall.NsecToTimespec(rest.Nanoseconds())
		_ = syscall.Nanosleep(&span, nil) // An interrupted sleep goes round again.
	}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func peakRSS() (bytes int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	must(fmt.Sscan(rest, &bytes))
	return bytes << 10
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
