# A profile for Snakemake 7 that runs each job's shell command on a souk market.
cluster-sync: souk-job
jobs: 100
# Snakemake would guess these, and in souk they are limits. Zero leaves them to the seller.
default-resources: [mem_mb=0, disk_mb=0]
