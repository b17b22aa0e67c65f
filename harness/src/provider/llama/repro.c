// Makes the calls in trial.h on model/model.gguf, and compares each row with the next in expected.bin.
// The exit status is 1 if the fault shows.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// The field was renamed. Off is 0 and on is 1 under either name.
#define flash_attn_type flash_attn
#include <llama.h>

static struct llama_context *context;
static struct llama_batch batch;
static FILE *expected;
static int faults;

static void add(llama_token token, llama_pos position, llama_seq_id sequence, bool is_output) {
    int i = batch.n_tokens++;
    batch.token[i] = token;
    batch.pos[i] = position;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = sequence;
    batch.logits[i] = is_output;
}

static void decode(void) {
    int status = llama_decode(context, batch);
    if (status != 0) {
        printf("llama_decode returned %d\nFAULT\n", status);
        exit(1);
    }
    batch.n_tokens = 0;
}

#define CHECK(call, width) check(#call, call, width, LIMIT)
static void check(const char *call, const float *row, int width, double limit) {
    double difference = 0, size = 0;
    for (int i = 0; i < width; i++) {
        float value;
        if (fread(&value, sizeof value, 1, expected) != 1) exit(2);
        difference += row ? (row[i] - value) * (row[i] - value) : 0;
        size += value * value;
    }
    double error = sqrt(difference / size);
    if (!row) printf("%s returned NULL\n", call);
    else if (!(error <= limit)) printf("%s is off by %.1e, with a limit of %.0e\n", call, error, limit);
    faults += !row || !(error <= limit);
}

#include "trial.h"

int main(void) {
    ggml_backend_load_all();
    llama_backend_init();
    ggml_backend_dev_t none[] = {NULL};
    struct llama_model_params model_params = llama_model_default_params();
    model_params.n_gpu_layers = GPU_LAYERS;
    model_params.devices = GPU_LAYERS ? NULL : none;
    if (GPU_LAYERS) model_params.split_mode = LLAMA_SPLIT_MODE_NONE, model_params.main_gpu = GPU;
    struct llama_model *model = llama_model_load_from_file("model/model.gguf", model_params);
    expected = fopen("expected.bin", "rb");
    if (!model || !expected) return 2;

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = N_CTX;
    params.n_batch = N_BATCH;
    params.n_ubatch = N_UBATCH;
    params.n_seq_max = N_SEQ_MAX;
    params.pooling_type = POOLING_TYPE;
    params.type_k = params.type_v = CACHE_TYPE;
    params.flash_attn = FLASH_ATTENTION;
    params.embeddings = EMBEDDINGS_AT_FIRST;
    context = llama_init_from_model(model, params);
    if (!context) return puts("llama_init_from_model returned NULL\nFAULT"), 1;
    if (EMBEDDINGS != EMBEDDINGS_AT_FIRST) llama_set_embeddings(context, EMBEDDINGS);

    batch = llama_batch_init(MOST_TOKENS, 0, 1);
    trial();
    puts(faults ? "FAULT" : "OK");
    return faults > 0;
}
