"""One logistic lasso by Spark ML, on a cached DataFrame, in local mode on loopback."""

import os
from pathlib import Path

from exchange import Solution, answer, read_request
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import SparkSession
from sklearn.datasets import dump_svmlight_file

LOOPBACK = "127.0.0.1"

request = read_request()
os.environ["SPARK_LOCAL_IP"] = LOOPBACK
spark = (
    SparkSession.builder.master(f"local[{request.cores}]")
    .config("spark.driver.host", LOOPBACK)
    .config("spark.driver.bindAddress", LOOPBACK)
    .config("spark.ui.enabled", "false")
    .config("spark.driver.memory", "6g")
    .config("spark.local.dir", str(Path.cwd()))
    .getOrCreate()
)
dump_svmlight_file(request.x.tocsr(), request.y, "data.svm", zero_based=False)
reader = spark.read.format("libsvm").option("numFeatures", request.x.shape[1])
frame = reader.load(Path("data.svm").absolute().as_uri()).repartition(request.cores).cache()
frame.count()


def solve() -> Solution:
    penalty = float(request.lambdas[request.single_step])
    lasso = LogisticRegression(regParam=penalty, elasticNetParam=1.0, standardization=False)
    model = lasso.fit(frame)
    return Solution([request.single_step], model.intercept, model.coefficients.toArray())


answer(solve)
spark.stop()
