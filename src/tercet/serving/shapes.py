"""The JSON that the routes take and give. It follows text-embeddings-inference, OpenAI and Cohere."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, Field

Name = Annotated[str, Field(max_length=1000)]
Texts = Annotated[list[str], Field(fail_fast=True)]
Record = dict[str, str | bool | int | float | None]  # a row's cells, by the columns of training
Records = Annotated[list[Record], Field(fail_fast=True)]


class Body(BaseModel):
    """Unknown fields are ignored."""

    task: Name | None = Field(None, description="One of the run's tasks, if it has several.")
    truncate: bool | None = Field(None, description="With false, a text over the model's length is refused, not cut.")
    truncation_direction: Literal["right", "Right", "left", "Left"] | None = Field(
        None, description="The side of a long text that is cut off."
    )


class PredictRequest(Body):
    inputs: str | Texts | Annotated[list[Texts], Field(fail_fast=True)] | Record | Records = Field(
        description='"a text", ["a", "pair"], or a batch: [["a text"], ["another"]]. The fields of a text are given as'
        " a pair is. A task with features takes an object with its columns, or a list of those.",
        examples=["Lovely."],
    )
    raw_scores: bool = Field(False, description="Give logits in place of probabilities.")
    top_k: Annotated[int, Field(ge=1)] | None = Field(None, description="Give only so many of the likeliest labels.")
    min_confidence: float | None = Field(None, description="Abstain on the rows that are less sure than this.")
    answer_all: bool = Field(False, description="Answer even where the rule of `tercet calibrate` abstains.")
    novelty: bool = Field(False, description="Also give each row's novelty.")


class Pair(BaseModel):
    text: str
    text_pair: str | None = None


class Parameters(BaseModel):
    top_k: Annotated[int, Field(ge=1)] | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class VectorRequest(Body):
    dimensions: Annotated[int, Field(ge=1)] | None = Field(None, description="Keep the first so many, then normalise.")
    prompt_name: Name | None = Field(None, description="One of the prompts in /info, to put before each text.")


class EmbedRequest(VectorRequest):
    inputs: str | Texts = Field(description="A text, or a list of texts.", examples=["Lovely."])
    normalize: bool = Field(True, description="Scale each vector to length one.")


class ClassifyRequest(VectorRequest):
    inputs: str | Pair | Annotated[list[str | Pair | Texts], Field(fail_fast=True)] = Field(
        description='"a text", {"text": "a", "text_pair": "pair"}, or a list of those.', examples=["Lovely."]
    )
    parameters: Parameters | None = None
    normalize: bool = Field(True, description="Scale each of a sentence encoder's vectors to length one.")


class EmbeddingsRequest(VectorRequest):
    input: str | Texts = Field(
        description="A text, or a list of texts; never token ids."
        " LangChain's OpenAIEmbeddings sends texts if you give it `check_embedding_ctx_length=False`.",
        examples=["Lovely."],
    )
    model: Name | None = Field(None, description="Any name will do. That of a task chooses it.")
    encoding_format: Literal["float", "base64"] | None = Field(None, description="base64 is of little-endian float32.")


class Document(BaseModel):
    text: str


class RerankRequest(Body):
    query: str = Field(examples=["Where is my card?"])
    texts: Texts | None = Field(None, description="The texts to rank.", examples=[["Cards arrive in a week."]])
    documents: Annotated[list[str | Document], Field(fail_fast=True)] | None = Field(
        None, description="Cohere's name for `texts`. The answer then has Cohere's shape."
    )
    top_n: Annotated[int, Field(ge=1)] | None = Field(None, description="Give only so many of the best.")
    raw_scores: bool = Field(False, description="Give log-odds in place of probabilities.")
    return_text: bool = Field(
        False,
        validation_alias=AliasChoices("return_text", "return_documents"),
        description="Give each text with its score. Cohere's name, `return_documents`, also works.",
    )
    same: Name | None = Field(None, description="The class that means a match, if its name does not say so.")


class Prediction(BaseModel):
    label: str = Field(description="The class; `(abstained)` for no answer; or, for a regression, the task.")
    score: float = Field(description="The probability (/info says if it is calibrated), or a regression's value.")
    chosen: bool | None = Field(None, description="Where thresholds decide: whether this label is an answer.")
    abstain: bool | None = Field(None, description="On the first label, once calibrated: whether to ask a person.")
    novelty: float | None = Field(None, description="On the first label, if asked: higher for an unfamiliar text.")


class Rank(BaseModel):
    index: int
    score: float
    text: str | None = None


class RankedDocument(BaseModel):
    index: int
    relevance_score: float
    document: Document | None = None


class RankedDocuments(BaseModel):
    results: list[RankedDocument]


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Usage(BaseModel):
    prompt_tokens: int
    total_tokens: int


class Embeddings(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: Usage


class OpenAIError(BaseModel):
    message: str
    type: str
    param: None = None
    code: str | None = None


class OpenAIErrorResponse(BaseModel):
    error: OpenAIError


class ErrorResponse(BaseModel):
    error: str
    error_type: Literal["Validation", "Overloaded", "Backend"]
