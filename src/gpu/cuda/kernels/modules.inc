/* Each module is the file NAME.cu here, with the least and the greatest architecture that load it.
 * 999 stands for all later ones. The build reads this list too. Define CUDA_MODULE before including
 * it. */
CUDA_MODULE(shared, 75, 999)
CUDA_MODULE(guard, 75, 999)
CUDA_MODULE(attention_sm75, 75, 75)
CUDA_MODULE(attention_sm80, 80, 999)
CUDA_MODULE(matmul_sm75, 75, 75)
CUDA_MODULE(matmul_sm80, 80, 999)
CUDA_MODULE(quantized_sm75, 75, 75)
CUDA_MODULE(quantized_sm80, 80, 999)
#undef CUDA_MODULE
