# The pipeline of flow.json, for GNU make. It runs here, or with `-f souk.mk` on the market.
SAMPLES := $(shell tail -n +2 samples.csv)
INDEX := $(addprefix ref.fa.,amb ann bwt pac sa)

all.bam: $(SAMPLES:=.sorted.bam)
	samtools merge -f -p $@ $^

%.sorted.bam: %.sam
	samtools sort -o $@ $<

%.sam: reads/%.fq $(INDEX)
	bwa mem -o $@ ref.fa $<

$(INDEX): private SOUK_OUTPUTS = $(INDEX)
$(INDEX) &: ref.fa
	bwa index $<
