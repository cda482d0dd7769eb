#!/usr/bin/env bash
# Everything that needs a GPU, shortest first: benchmarks/gpu.sh DATA
set -euo pipefail
data=$1
cd "$(dirname "$0")/.."

python -m pytest -m gpu
python benchmarks/training.py --data "$data" --work bert-base,sts,16,plain --work bert-base,sst,16,plain
python benchmarks/training.py --data "$data" --mixes expert --no-defaults --together --rounds 4 \
  --work bert-base,quora,16,plain --work bert-base,quora,64,plain --work bert-base,quora,256,plain
python -m tercet train "$data/quora-dev.csv" --model google-bert/bert-base-uncased --out runs/quora --resume \
  --set batch_size=64 --set epochs=2 --set pair=cross
python benchmarks/arithmetic.py runs/quora "$data/quora-train.csv"
python benchmarks/prediction.py runs/quora "$data/quora-train.csv" --rows 40000
time python -m tercet train luo-lin --data "$data" --out runs/luo-lin --resume
python benchmarks/training.py --data "$data"
for seeds in 1 3; do  # one seed of every row comes before a second of any
  for study in luo-lin-ablations ayyagari-hodges-extensions multitask sentiment-milestone; do
    python -m tercet compare "$study" --data "$data" --seeds "$seeds" --set epochs=3 --out "studies/$study" \
      $([ "$study" = sentiment-milestone ] || echo --set tasks.quora.max_rows=8000)
  done
done
python -m tercet train best --data "$data" --out runs/best --resume
