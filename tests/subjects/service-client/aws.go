package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
)

// callAWS makes one call that should succeed, and one that should not. It loads no settings, so it asks no metadata service.
func callAWS() {
	dummy := func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy-secret"}, nil
	}
	client := sts.New(sts.Options{Region: "eu-west-1", Credentials: aws.CredentialsProviderFunc(dummy), RetryMaxAttempts: 1})
	fmt.Println("aws-sdk-go:", aws.ToString(must(client.GetCallerIdentity(context.Background(), nil)).Account))

	_, err := client.GetSessionToken(context.Background(), nil)
	var refusal smithy.APIError
	var reply *awshttp.ResponseError
	if !errors.As(err, &refusal) || !errors.As(err, &reply) {
		log.Fatal("this is no error of AWS: ", err)
	}
	isThrottle := retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
	fmt.Println("aws-sdk-go:", refusal.ErrorCode(), len(reply.ServiceRequestID()), isThrottle)
}
